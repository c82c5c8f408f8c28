// Writes decoded sound as a WAV file of floats.

const HEADER_BYTES = 44;
const FORMAT_BYTES = 16;
const FLOAT_FORMAT = 3;
const SAMPLE_BYTES = 4;

/**
 * @param {Float32Array[]} channels of equal length
 * @param {number} rate
 */
export function encodeWav(channels, rate) {
  const frameBytes = channels.length * SAMPLE_BYTES;
  const dataBytes = channels[0].length * frameBytes;
  const file = new DataView(new ArrayBuffer(HEADER_BYTES + dataBytes));
  /** @type {(string | [bytes: 2 | 4, value: number])[]} */
  const header = [
    "RIFF",
    [4, file.byteLength - 8],
    "WAVE",
    "fmt ",
    [4, FORMAT_BYTES],
    [2, FLOAT_FORMAT],
    [2, channels.length],
    [4, rate],
    [4, rate * frameBytes],
    [2, frameBytes],
    [2, 8 * SAMPLE_BYTES],
    "data",
    [4, dataBytes],
  ];
  let at = 0;
  for (const field of header) {
    if (typeof field === "string") {
      for (const letter of field) file.setUint8(at++, letter.charCodeAt(0));
    } else {
      file[field[0] === 2 ? "setUint16" : "setUint32"](at, field[1], true);
      at += field[0];
    }
  }
  channels.forEach((samples, channel) =>
    samples.forEach((sample, frame) =>
      file.setFloat32(at + frame * frameBytes + channel * SAMPLE_BYTES, sample, true),
    ),
  );
  return new Blob([file], { type: "audio/wav" });
}
