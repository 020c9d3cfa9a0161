import { demand } from "./errors.js";

/** A set of nodes that talk to each other. */
export type Network = "local" | "testnet" | "mainnet";

interface Constants {
  readonly magic: number;
  readonly addressPrefix: string;
}

const NETWORKS = new Map<Network, Constants>([
  ["local", { magic: 0x4c414553, addressPrefix: "bcrt" }],
  ["testnet", { magic: 0xae182817, addressPrefix: "tb" }],
  ["mainnet", { magic: 0xae082916, addressPrefix: "bc" }],
]);

export function constantsOf(network: Network): Constants {
  const constants = NETWORKS.get(network);
  demand(constants, "invalid_value", "the network must be local, testnet or mainnet");
  return constants;
}
