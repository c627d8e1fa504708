import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";

/** Serve on a loopback port until `stop` is called, or the tests end. */
export async function serving(listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1").unref();
  server.on("connection", (socket) => socket.unref());
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  const stop = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${port}`, port, stop };
}

/** Return an address at which nothing listens. */
export async function nowhere(): Promise<string> {
  const { url, stop } = await serving(() => {});
  stop();
  return url;
}
