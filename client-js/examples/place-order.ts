import { checkout } from "./checkout.ts";

const outcome = await checkout({ order: process.argv[2] ?? "1042", cents: 124_000 });
console.log(outcome.status, outcome.escalation?.url ?? "");
console.log(outcome.account);
