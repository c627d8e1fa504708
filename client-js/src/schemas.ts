import type { components } from "./openapi.ts";

/** The API's bodies and answers, by their names in the OpenAPI document. */
export type Schemas = components["schemas"];
