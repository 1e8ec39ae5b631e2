// A figure that zooms: drag sideways for a stretch of x, or drag a box.

const LEAST_DRAG = 10; // pixels
const LEAST_BOX = 30;

// Nothing, or from and to along x, and perhaps along y.
function zoomOf(key) {
  const limits = choice(key, "").split("~").map(parseFloat);
  return [2, 4].includes(limits.length) && limits.every(Number.isFinite) && limits[0] < limits[1] ? limits : [];
}

class ZoomingFigure extends Figure {
  constructor() {
    super();
    const reset = () => choose({ [this.description.zoomKey]: null });
    this.reset = button("Reset zoom", reset);
    this.tools.prepend(this.reset);
    this.plot.addEventListener("dblclick", reset);
    this.plot.addEventListener("pointerdown", event => this.startDrag(event));
    this.plot.addEventListener("pointermove", event => this.drag(event));
    this.plot.addEventListener("pointerup", event => this.endDrag(event));
    this.plot.addEventListener("pointercancel", () => this.stopDragging());
  }

  describe(description) {
    super.describe(description);
    this.reset.hidden = !zoomOf(description.zoomKey).length;
  }

  startDrag(event) {
    if (event.button !== 0 || !this.chart) return;
    this.start = this.pointerAt(event);
    this.plot.setPointerCapture(event.pointerId);
  }

  dragged(event) {
    const end = this.pointerAt(event);
    const [left, right] = [Math.min(this.start.x, end.x), Math.max(this.start.x, end.x)];
    const [top, bottom] = [Math.min(this.start.y, end.y), Math.max(this.start.y, end.y)];
    const isBox = bottom - top > LEAST_BOX;
    return { left, right, isBox, top: isBox ? top : 0, bottom: isBox ? bottom : this.plot.clientHeight };
  }

  drag(event) {
    if (!this.start) return;
    const { left, right, top, bottom } = this.dragged(event);
    this.isDragging = right - left > LEAST_DRAG;
    if (!this.isDragging) return;
    hideReadout();
    this.overlay.append(
      shape("rect", {
        x: left,
        y: top,
        width: right - left,
        height: bottom - top,
        fill: "#0072B222",
        stroke: "#0072B2",
      }),
    );
  }

  endDrag(event) {
    if (this.isDragging) {
      const { left, right, top, bottom, isBox } = this.dragged(event);
      const [fromX, fromY] = this.scale.invert({ x: left, y: bottom });
      const [toX, toY] = this.scale.invert({ x: right, y: top });
      const limits = isBox ? [fromX, toX, fromY, toY] : [fromX, toX];
      choose({ [this.description.zoomKey]: limits.map(limit => Number(limit.toPrecision(9))).join("~") });
      hideReadout();
    }
    this.stopDragging();
  }

  stopDragging() {
    this.start = null;
    this.isDragging = false;
  }
}
