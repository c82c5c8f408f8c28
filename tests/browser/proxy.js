// A reverse proxy on loopback that serves the daemon under a path, and can be cut off from it.

import { once } from "node:events";
import http from "node:http";
import net from "node:net";

const PREFIX = "/rooms/attic";

export async function startProxy(daemonUrl) {
  const { hostname: host, port } = new URL(daemonUrl);
  const streams = new Set();
  let isCut = false;

  const server = http.createServer((request, response) => {
    const { method, headers, url } = request;
    if (isCut || !url.startsWith(`${PREFIX}/`)) return response.destroy();
    const onward = http.request(
      { host, port, method, headers, path: url.slice(PREFIX.length) },
      (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    return request.pipe(onward.on("error", () => response.destroy()));
  });
  server.on("upgrade", ({ url, headers }, browser) => {
    if (isCut || !url.startsWith(`${PREFIX}/`)) return browser.destroy();
    const daemon = net.connect(port, host);
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    daemon.write(`GET ${url.slice(PREFIX.length)} HTTP/1.1\r\n${lines.join("")}\r\n`);
    streams.add(browser);
    for (const [from, to] of [
      [browser, daemon],
      [daemon, browser],
    ]) {
      from
        .on("error", () => {})
        .on("close", () => to.destroy())
        .pipe(to);
    }
    return undefined;
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");

  return {
    url: `http://127.0.0.1:${server.address().port}${PREFIX}/`,
    cut(isNowCut) {
      isCut = isNowCut;
      if (isCut) for (const stream of streams) stream.destroy();
    },
  };
}
