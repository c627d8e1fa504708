/** Receive callbacks with no framework. In a serverless function, export `looseEnds.receiver()` itself. */

import { createServer } from "node:http";
import { Readable } from "node:stream";
import { looseEnds } from "./checkout.ts";

const receive = looseEnds.receiver(); // Reads LOOSE_ENDS_SIGNING_SECRET.

const server = createServer(async (request, response) => {
  const init = {
    method: request.method,
    headers: request.headers,
    body: request.method === "POST" ? Readable.toWeb(request) : null,
    duplex: "half",
  };
  try {
    const answer = await receive(new Request("http://localhost/", init as RequestInit));
    response.writeHead(answer.status).end(await answer.text());
  } catch (error) {
    console.error(error);
    response.writeHead(500).end();
  }
});
server.listen(Number(process.env.PORT ?? 8001), "127.0.0.1", () => console.log("Listening"));
