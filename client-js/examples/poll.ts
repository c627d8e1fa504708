import { looseEnds } from "./checkout.ts";

await looseEnds.pollForever();
