/** Stands in for a model. Told "pay ORDER CENTS", it calls the tool twice, as a model may, and reports both. */

import { MockLanguageModelV4 } from "ai/test";

const usage = {
  inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 0, text: 0, reasoning: 0 },
};

export const scriptedModel = new MockLanguageModelV4({
  doGenerate: async ({ prompt }) => {
    const [request] = prompt.flatMap((message) => (message.role === "user" ? message.content : []));
    const [toolName = "", order, cents] = request?.type === "text" ? request.text.split(" ") : [];
    const results = prompt
      .flatMap((message) => (message.role === "tool" ? message.content : []))
      .flatMap((part) => (part.type === "tool-result" ? [JSON.stringify(part.output)] : []));
    const input = JSON.stringify({ order, cents: Number(cents) });
    const isDone = results.length === 2;
    return {
      content: isDone
        ? [{ type: "text", text: results.join("\n") }]
        : [{ type: "tool-call", toolCallId: crypto.randomUUID(), toolName, input }],
      finishReason: { unified: isDone ? "stop" : "tool-calls", raw: undefined },
      usage,
      warnings: [],
    };
  },
});
