// drive.mjs MODULES MODE SERVER...: prints what an official TypeScript client gets from the server.
import { createRequire } from "node:module";

const [modules, mode, command, ...args] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const isFirstGeneration = mode === "sdk";
const { Client } = require(isFirstGeneration ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = require(
  isFirstGeneration ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio",
);

const client = new Client({ name: "test", version: "1" }, isFirstGeneration ? {} : { versionNegotiation: { mode } });
await client.connect(new StdioClientTransport({ command, args }));
const call = async (name, parameters) => {
  const result = await client.callTool({ name, arguments: parameters });
  return [result.isError, result.content[0].text.split("\n")[0]];
};
console.log(JSON.stringify({
  revision: client.getNegotiatedProtocolVersion?.() ?? null,
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  calls: [await call("run", { command: "echo hi" }), await call("run", { command: "ls" }), await call("find", { path: "home" })],
}));
await client.close();
