/** Read an OpenAPI document from standard input, and print its types. `make types-js` runs this. */

import { text } from "node:stream/consumers";
import openapiTS, { astToString } from "openapi-typescript";

const types = await openapiTS(JSON.parse(await text(process.stdin)), { defaultNonNullable: false });
const printed = astToString(types, { formatOptions: { removeComments: true } });
// Lines that only say what a route lacks are most of the output.
const kept = printed.split("\n").filter((line) => !line.endsWith("?: never;"));
process.stdout.write(`// Generated from the OpenAPI document by \`make types-js\`.\n${kept.join("\n")}`);
