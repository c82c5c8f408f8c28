// A spectrum plot with its axes, colour bar and peak labels.

import { Axis } from "./axis.js";
import { withColours } from "./colours.js";
import { find, setText } from "./dom.js";
import { Gestures } from "./gestures.js";
import { PeakLabels } from "./peak_labels.js";
import { SpectrumPlot } from "./spectrum_plot.js";
import { Surface } from "./surface.js";
import { frequencyTicks, levelTicks } from "./ticks.js";
import { unitName } from "./units.js";

/** @import { Scene } from "./scene.js" */
/** @import { Traces } from "./traces.js" */

const LABEL_PITCH_PX = { frequency: 72, level: 50 };
const FADED_DB = 20;

export class Panel {
  #scene;
  #traces;
  #isUpright;

  /**
   * @param {Scene} scene
   * @param {Traces} traces
   * @param {HTMLElement} element
   * @param {boolean} isUpright whether frequency runs across
   */
  constructor(scene, traces, element, isUpright) {
    this.#scene = scene;
    this.#traces = traces;
    this.#isUpright = isUpright;
    /** @type {(name: string) => HTMLElement} */
    const part = (name) => find(element, `.${name}`, HTMLElement);
    this.element = element;
    this.plot = new SpectrumPlot(
      scene,
      traces,
      find(element, ".spectrum", HTMLCanvasElement),
      isUpright,
    );
    this.colourBar = new Surface(find(element, ".colour-bar", HTMLCanvasElement));
    this.frequencyAxis = new Axis(
      part("frequency-axis"),
      isUpright ? LABEL_PITCH_PX.frequency : undefined,
    );
    this.levelAxis = new Axis(part("level-axis"), isUpright ? undefined : LABEL_PITCH_PX.level);
    this.peaks = new PeakLabels(part("peaks"), isUpright);
    this.unit = part("unit");
    for (const name of ["spectrum", "frequency-axis"]) {
      new Gestures(scene, part(name), { frequency: isUpright ? "x" : "y" });
    }
  }

  /** @param {Float32Array} [slice] */
  draw(slice) {
    const {
      viewport: { frequencies },
      levels,
      levelKind,
      state,
    } = this.#scene;
    const isAmplitude = levelKind.unit === "amplitude";
    this.frequencyAxis.show((most) => frequencyTicks(frequencies, most), frequencies);
    this.levelAxis.show((most) => levelTicks(levels, most, isAmplitude), levels, isAmplitude);
    this.plot.draw(this.frequencyAxis.ticks, this.levelAxis.ticks, slice);
    // Peaks are asked for less often than frames come, so some are over before the next answer.
    const peaks = this.#traces.peaks.filter(
      ({ hz, db }) =>
        levelKind.unit === "psd" ||
        (this.plot.levelAt(frequencies.toFraction(hz)) ?? db) > db - FADED_DB,
    );
    this.peaks.show(this.#scene, peaks);
    setText(this.unit, unitName(levelKind));
    if (this.colourBar.fit() && this.colourBar.begin(state.colours)) {
      const { context, width, height } = this.colourBar;
      context.fillStyle = withColours(
        this.#isUpright
          ? context.createLinearGradient(0, height, 0, 0)
          : context.createLinearGradient(0, 0, width, 0),
        state.colours,
      );
      context.fillRect(0, 0, width, height);
    }
  }
}
