export class LooseEndsError extends Error {
  override name = "LooseEndsError";
}

/** The client was called in a way that cannot work. */
export class UsageError extends LooseEndsError {
  override name = "UsageError";
}

/** Loose Ends did not answer. Nothing is written without it, and calling again is safe. */
export class Unreachable extends LooseEndsError {
  override name = "Unreachable";
}

/** Another process or transaction still holds what this one needs. Calling again is safe. */
export class Busy extends LooseEndsError {
  override name = "Busy";
}

/** Loose Ends answered with a 4xx. */
export class Refused extends LooseEndsError {
  override name = "Refused";
  readonly status: number;
  readonly code: string;
  readonly problem: Readonly<Record<string, unknown>>;
  readonly retryAfter: number | undefined;

  constructor(status: number, problem: Record<string, unknown>, retryAfter?: number) {
    super(String(problem.detail));
    this.status = status;
    this.code = String(problem.code);
    this.problem = problem;
    this.retryAfter = retryAfter;
  }
}

/** Throw this from an action if the system refused it and wrote nothing. With `retryAfter`, it is retried. */
export class Rejected extends Error {
  override name = "Rejected";
  readonly retryAfter: number | undefined;

  constructor(message = "", options: ErrorOptions & { retryAfter?: number } = {}) {
    super(message, options);
    this.retryAfter = options.retryAfter;
  }
}

/** Throw this from an action if its request certainly never left. */
export class NotSent extends Error {
  override name = "NotSent";
}
