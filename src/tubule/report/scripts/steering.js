// Turns the mouse and touch on a canvas into drags, clicks and turns of the wheel.

/** A pointer that has travelled this many pixels was dragged, and its release is no click. */
const LEAST_DRAG = 4;

/**
 * `drag(across, down, event)` gets a movement, and `wheel(event, across, down)` the pointer's place from the
 * middle, both in shares of the canvas's shorter side. `hover` and `click` get the event, and `leave` nothing.
 */
function steer(canvas, { drag, hover, leave, click, wheel }) {
  const side = () => Math.min(canvas.clientWidth, canvas.clientHeight);
  const on = (type, handler) => canvas.addEventListener(type, handler, { passive: false });
  let last, travelled;
  on("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    [last, travelled] = [event, 0];
  });
  on("lostpointercapture", () => (last = null));
  on("pointermove", (event) => {
    if (last?.pointerId !== event.pointerId) return hover(event);
    const across = event.clientX - last.clientX, down = event.clientY - last.clientY;
    [last, travelled] = [event, travelled + Math.hypot(across, down)];
    drag(across / side(), down / side(), event);
  });
  on("pointerleave", () => leave());
  on("click", (event) => travelled < LEAST_DRAG && click(event));
  on("contextmenu", (event) => event.preventDefault());
  on("wheel", (event) =>
    wheel(event, (event.offsetX - canvas.clientWidth / 2) / side(), (event.offsetY - canvas.clientHeight / 2) / side()),
  );
}

/** Return the factor by which a turn of the wheel zooms in. */
function zoomOfWheel({ deltaY, deltaMode }) {
  return Math.exp(Math.min(Math.max(-deltaY / (deltaMode ? 5 : 100), -0.25), 0.25));
}
