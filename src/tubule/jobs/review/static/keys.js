// Every key, once. A button with `data-key` does what its key does, and the help lists those that have a text.

/** Return, for each group of the help, its entries: the keys, how they are shown, their text, and what they do. */
function keysOf(review) {
  const { places, queue, names } = review;
  const digits = Array.from({ length: OFFERED }, (_, place) => `${place + 1}`);
  const arrows = Object.keys(KEYS).flatMap((key) => [key, `Shift+${key}`]);
  const steerBy = (_, event) => review.mainView.steerByKey(event);
  const way = (key) => (key.startsWith("Shift") || key === "PageDown" ? -1 : 1);
  return {
    Find: [
      [["d", "Shift+d"], "D", "Next doubt; with Shift, the one before", (key) => places.step("doubts", way(key))],
      [["r", "Shift+r"], "R", "Next change by refining", (key) => places.step("changes", way(key))],
      [["c"], "C", "Compare with before refining", () => review.compare()],
    ],
    Select: [
      [["b"], "B", "The branch, from fork to fork", () => review.setMode("branch")],
      [["s"], "S", "The stretch that has this name", () => review.setMode("stretch")],
      [["a"], "A", "All beyond; again with its branch, then the rest", () => review.setMode("beyond")],
      [["w"], "W", "The way to the next click; or click with Shift", () => review.awaitEnd()],
      [["o"], "O", "Only what has the point's name", () => review.keepOneName()],
      [["Escape"], "Esc", "Nothing", () => review.select(null)],
    ],
    Correct: [
      [digits, `1–${OFFERED}`, "Give one of the likeliest names", (key) => names.give(key - 1)],
      [["n", "/"], "N", "Type a name, or a new one", () => names.input.focus()],
      [["m"], "M", "Move the nearest border to the point", () => review.correct("move_border")],
      [["x"], "X", "Swap left and right; with no selection, everywhere", () => review.correct("swap_sides")],
      [["Delete", "Backspace"], "Del", "Remove", () => review.correct("remove")],
      [["t"], "T", "Take back what refining changed", () => review.correct("take_back")],
      [["z", "Control+z"], "Z", "Undo", () => review.correct("undo")],
      [["y", "Shift+z", "Control+y", "Control+Shift+z"], "Y", "Redo", () => review.correct("redo")],
    ],
    Cases: [
      [["Shift+Enter"], "⇧ ↵", "Confirm, and go to the next that is due", () => review.confirm()],
      [["j", "k"], "J K", "Down and up the list", (key) => review.openBeside(key === "j" ? 1 : -1)],
      [["u"], "U", "Withdraw the confirmation", () => review.case.status === "confirmed" && review.correct("reopen")],
      [["l"], "L", "Learn from the confirmed cases", () => queue.learn()],
    ],
    Look: [
      [arrows, "← →", "Turn, as dragging does; with Shift, move", steerBy],
      [["+", "=", "-"], "+ −", "Zoom, as the wheel does", steerBy],
      [["f"], "F", "Fit the whole case", () => review.fit()],
      [["PageUp", "PageDown"], "PgUp", "Step through slices, as the wheel does over one", (key) => review.stepSlice(way(key))],
      [["v"], "V", "Make the slices large, or the tree", () => $("#stage").classList.toggle("slices-first")],
      [["h"], "H", "Hide the labels on the scan", () => review.hideLabels()],
      [["?"], "?", "This list", () => $("#help").showModal()],
    ],
  };
}

/** These work without an open case. */
const CASELESS_KEYS = ["j", "k", "l", "?"];
/** These may be held down. Any other, repeated by accident, could confirm or remove. */
const REPEATING_KEYS = /Arrow|Page|^[-+=]$/;

function nameOfKey({ key, code, shiftKey, ctrlKey, metaKey }) {
  // On a keyboard of another alphabet, a letter's place counts.
  if (/^\p{L}$/u.test(key) && !/[a-z]/i.test(key)) key = code.replace("Key", "");
  // Shift is part of how some keyboards type a digit or a sign.
  const isLetter = /^[a-z]$/i.test(key), shift = shiftKey && (isLetter || key.length > 1);
  return `${ctrlKey || metaKey ? "Control+" : ""}${shift ? "Shift+" : ""}${isLetter ? key.toLowerCase() : key}`;
}

function listenToKeys(review) {
  const groups = Object.entries(keysOf(review));
  const actions = new Map(groups.flatMap(([, entries]) => entries.flatMap(([keys, , , act]) => keys.map((key) => [key, act]))));
  const press = (key, event) => (review.case || CASELESS_KEYS.includes(key)) && actions.get(key)(key, event);
  addEventListener("keydown", (event) => {
    if (event.altKey || event.target.matches?.("input") || $("dialog[open]")) return;
    const key = nameOfKey(event);
    if (!actions.has(key)) return;
    event.preventDefault();
    if (!event.repeat || REPEATING_KEYS.test(key)) press(key, event);
  });
  for (const button of $$("[data-key]")) button.addEventListener("click", () => press(button.dataset.key));
  // A click leaves the focus where it is, so that Enter never presses the last button again.
  addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
  for (const input of $$("#windowing input")) input.addEventListener("keydown", ({ key }) => ["Enter", "Escape"].includes(key) && input.blur());
  for (const button of $$("dialog button")) button.addEventListener("click", () => button.closest("dialog").close(button.value));
  const section = ([title, entries]) =>
    make("section", {}, make("h3", {}, title), ...entries.map(([, shown, text]) => make("p", {}, make("kbd", {}, shown), text)));
  $("#help div").append(...groups.map(section));
}
