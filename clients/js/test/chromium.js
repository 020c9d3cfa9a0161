// Headless Chromium, which `CHROMIUM` names or PATH has.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export function launch() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!executablePath) {
    throw new Error("this needs chromium on PATH, or its path in CHROMIUM");
  }
  return chromium.launch({ executablePath, args: ["--disable-quic"] });
}
