export type { ReceiverOptions } from "./callbacks.ts";
export { LooseEnds, type Options } from "./client.ts";
export type { Handler } from "./decisions.ts";
export { Busy, LooseEndsError, NotSent, Refused, Rejected, Unreachable, UsageError } from "./errors.ts";
export type { Action, Call, Check, Look, StepOptions, Transaction, Undo } from "./guard/declaration.ts";
export type { Outcome } from "./guard/outcome.ts";
export { Found } from "./reading/findings.ts";
export type { Json } from "./reading/values.ts";
export type { Schemas } from "./schemas.ts";
