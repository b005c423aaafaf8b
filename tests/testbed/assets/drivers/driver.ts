// Stands in for the Node.js language host: serves the program in the working directory to `pulumi --client`,
// on the server that the Automation API uses for inline programs. Prints its port, then runs until killed.
import { flushCompileCache } from "node:module";
import * as path from "node:path";
import * as grpc from "@grpc/grpc-js";

// These are internal to the SDK, which ships no types for them.
const { LanguageServer } = require("@pulumi/pulumi/automation/server");
const { grpcChannelOptions } = require("@pulumi/pulumi/runtime");
const { LanguageRuntimeService } = require("@pulumi/pulumi/proto/language_grpc_pb");
const { GetRequiredPluginsResponse } = require("@pulumi/pulumi/proto/language_pb");
const { PluginDependency } = require("@pulumi/pulumi/proto/plugin_pb");

const host = new LanguageServer(async (): Promise<unknown> => {
    const exported = require(path.resolve("index.ts"));
    // Node.js saves what it has compiled only when it exits, and this process is killed.
    flushCompileCache();
    return typeof exported === "function" ? exported() : { ...exported };
});

// The real host finds this in node_modules. It decides the default provider of a component's children.
host.getRequiredPlugins = (_call: unknown, reply: grpc.sendUnaryData<unknown>): void => {
    const plugin = new PluginDependency().setKind("resource").setName("kubernetes").setVersion(process.argv[2]);
    reply(null, new GetRequiredPluginsResponse().setPluginsList([plugin]));
};

const server = new grpc.Server(grpcChannelOptions);
server.addService(LanguageRuntimeService, host);
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
    if (error) {
        throw error;
    }
    console.log(String(port));
});
