// The official TypeScript client. It takes a plan in JSON, and prints each call's result on a line.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { url, command, revision, calls } = JSON.parse(process.argv[2]);
const client = new Client(
  { name: "tests", version: "1" },
  {
    versionNegotiation: { mode: revision === "stateless" ? { pin: "2026-07-28" } : revision === "either" ? "auto" : "legacy" },
  },
);

await client.connect(
  url
    ? new StreamableHTTPClientTransport(new URL(url))
    : new StdioClientTransport({ command: command[0], args: command.slice(1), env: process.env }),
  { timeout: 240_000 },
);
await client.listTools();
for (const [name, args] of calls) {
  const result = await client.callTool({ name, arguments: args }, { timeout: 240_000 }).catch((error) => ({ thrown: error.message }));
  console.log(JSON.stringify(result));
}
await client.close();
