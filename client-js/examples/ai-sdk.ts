import { generateText, isStepCount, tool } from "ai";
import { z } from "zod";
import { checkout } from "./checkout.ts";
import { scriptedModel } from "./scripted-model.ts";

const pay = tool({
  description: "Charge an order and send its receipt. If it is escalated, a person has it: tell the user.",
  inputSchema: z.object({ order: z.string(), cents: z.int().positive() }),
  execute: async (input) => {
    const { status, account } = await checkout(input);
    return { status, account };
  },
});

const { text } = await generateText({
  model: scriptedModel,
  tools: { pay },
  stopWhen: isStepCount(5),
  prompt: process.argv[2] ?? "pay 1043 124000",
});
console.log(text);
