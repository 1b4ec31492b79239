"""What a device other than the CPU would have to run, seen on meta tensors."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tubule.losses import morphology, patch_distance


class Launches(TorchDispatchMode):
    """Record the operations that do work, and the bytes that they read and write."""

    def __init__(self):
        super().__init__()
        self.operations, self.bytes = [], 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        name = function.overloadpacket.__name__
        with self:
            if function.namespace == "tubule":
                return (patch_distance.by_torch if name == "distances" else getattr(morphology, name))(
                    *arguments
                )
            if (parts := function.decompose(*arguments, **keywords or {})) is not NotImplemented:
                return parts
        result = function(*arguments, **keywords or {})
        if not function.is_view and "empty" not in name and name != "_unsafe_view":
            self.operations.append(function)
            tensors = filter(torch.is_tensor, tree_leaves([arguments, result]))
            self.bytes += sum(min(each.nbytes, each.untyped_storage().nbytes()) for each in tensors)
        return result
