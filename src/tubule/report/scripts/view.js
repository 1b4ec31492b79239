// What the viewer and the explorer share.

const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_STEP = 1.4;

const channelsOf = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
const copyOf = (root, name) => root.querySelector(`template.${name}`).content.firstElementChild.cloneNode(true);

/** A camera on a `scene` that a reader steers. A subclass has `draw(still)`, and `settled(isFinal)` to report on it. */
class View {
  camera = new Camera();
  #frame = 0;
  #settling = 0;

  move(across, down, shifting) {
    if (shifting || this.scene.flat) this.camera.shift(across, down);
    else this.camera.turn(4 * across, 4 * down);
    this.redraw({ moving: true });
  }

  /** Zoom about the place that lies `across` and `down` from the middle, in shares of the span. */
  zoom(factor, across = 0, down = 0) {
    this.camera.zoom(factor, across, down, 3 * this.scene.voxel, 4 * this.wholeSpan);
    this.redraw({ moving: true });
  }

  showWhole() {
    this.wholeSpan = this.camera.frame(this.scene.box, this.scene.matrix);
  }

  /** Draw at the next frame. While the camera moves, draw coarsely, and finely once it rests. */
  redraw({ moving = false } = {}) {
    if (!this.scene) return;
    this.settled(false);
    cancelAnimationFrame(this.#frame);
    clearTimeout(this.#settling);
    this.#frame = requestAnimationFrame(() => {
      this.draw(!moving);
      if (moving) this.#settling = setTimeout(() => this.redraw(), 150);
      else this.settled(true);
    });
  }

  /** Let the pointer on a canvas steer. `pointed` is the line that says what it is on. */
  follow(canvas, pointed, { hover, click }) {
    steer(canvas, {
      drag: (across, down, event) => this.scene && this.move(across, down, event.shiftKey || event.buttons > 1),
      hover,
      click,
      leave: () => (pointed.value = ""),
      wheel: (event, across, down) => {
        // The bare wheel belongs to the page. A pinch on a touchpad arrives with Ctrl.
        if (!event.ctrlKey && !event.metaKey) return void (pointed.value = "Hold Ctrl to zoom with the wheel");
        event.preventDefault();
        if (this.scene) this.zoom(zoomOfWheel(event), across, down);
      },
    });
  }

  /** Keys steer wherever the focus is, unless it is on a control that needs them. */
  steerByKey(event) {
    const { key, target } = event;
    if (!this.scene || event.ctrlKey || event.metaKey || event.altKey || target.matches("select, [type=range]")) return;
    if (key in KEYS) this.move(KEYS[key][0] / 20, KEYS[key][1] / 20, event.shiftKey);
    else if (["+", "=", "-"].includes(key)) this.zoom(key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP);
    else return;
    event.preventDefault();
  }
}
