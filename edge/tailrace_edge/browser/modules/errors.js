// The one kind of error that the client gives, and what an error says about trying again.

export class TailraceError extends Error {
  constructor({ code, detail, status = null, retryAfter = null, mayBeStored = false }) {
    super(detail);
    this.name = "TailraceError";
    Object.assign(this, { code, detail, status, retryAfter, mayBeStored });
  }
}

/** An error that the client found by itself. */
export const fault = (code, detail) => new TailraceError({ code, detail });
/** An error from the fields of an edge's answer. */
export const problem = (fields) => new TailraceError({ ...fields, retryAfter: fields.retry_after });

/** The edge understood the request, and would refuse it again. */
export const isRefusal = ({ status }) => status >= 400 && status < 500 && status !== 408;
export const isTemporary = (error) => !isRefusal(error) || error.status === 429;
/** Whether another token might be accepted. A ban or a lock refuses a new one too. */
export const blamesToken = ({ status, code }) =>
  status === 401 || (status === 403 && code !== "banned" && code !== "locked");

/** Calls the application's handler. An exception there is reported as uncaught, and does not stop delivery. */
export function notify(handler, value) {
  try {
    handler?.(value);
  } catch (error) {
    setTimeout(() => {
      throw error;
    });
  }
}
