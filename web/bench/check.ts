// How a result is checked.

/** A result that is NaN, or has the wrong length, is as wrong as can be. */
export function relativeError(actual: ArrayLike<number>, expected: Float32Array): number {
  let difference = 0;
  let norm = 0;
  expected.forEach((value, i) => {
    difference += ((actual[i] ?? NaN) - value) ** 2;
    norm += value ** 2;
  });
  const error = Math.sqrt(difference / norm);
  return actual.length === expected.length && Number.isFinite(error) ? error : Number.MAX_VALUE;
}
