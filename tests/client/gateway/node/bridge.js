// The conformance suite speaks only HTTP. This gives it a stdio server, through the SDK's transports alone.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const [port, command, ...args] = process.argv.slice(2);
const sessions = new Map();

function open() {
  const server = new StdioClientTransport({ command, args, stderr: "ignore" });
  const session = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, session) && server.start(),
  });
  session.onmessage = (message) => server.send(message);
  session.onclose = () => server.close();
  server.onmessage = (message) => session.send(message).catch(() => {});
  return session;
}

createServer((request, response) =>
  (sessions.get(request.headers["mcp-session-id"]) ?? open()).handleRequest(request, response),
).listen(Number(port), "127.0.0.1");
