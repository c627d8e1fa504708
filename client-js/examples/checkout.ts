import { LooseEnds } from "loose-ends-client";
import * as payments from "./payments.ts";

type Order = { order: string; cents: number };
export const looseEnds = new LooseEnds(); // Reads LOOSE_ENDS_URL and LOOSE_ENDS_TOKEN.

export const checkout = looseEnds.transaction("checkout", "order-{order}", (tx, { order, cents }: Order) => {
  tx.intent = `Order ${order} is paid once.`;
  tx.step("charge", () => payments.charge(order, cents), { check: () => payments.find(order) });
  tx.step("receipt", () => payments.sendReceipt(order), { irreversible: true });
});
