/**
 * Some SDKs allow an event only five seconds, which a busy machine can miss.
 * @param {number} seconds since 1970
 */
export function stopClockAt(seconds) {
  Date.now = () => seconds * 1000;
  globalThis.Date = new Proxy(Date, {
    construct: (RealDate, values) => new RealDate(...(values.length ? values : [Date.now()])),
  });
}
