// Starts the kind of browser that BROWSER_NAME names. It can look up no host, so its own updates
// and reports go nowhere.

import { chromium, firefox } from "playwright-core";
import { launch as launchWebKit } from "./webkit.js";

const CHROMIUM_HOSTS = [
  "MAP studio.test 127.0.0.1", // for other_sites.js
  "MAP * ~NOTFOUND",
  ...["localhost", "127.0.0.1", "::ffff:7f00:1"].map((host) => `EXCLUDE ${host}`),
];

const FIREFOX_PREFERENCES = {
  "network.dns.disabled": true,
  "network.trr.mode": 5, // nor over HTTPS
  "network.proxy.type": 0,
  "network.captive-portal-service.enabled": false,
  "services.settings.server": "data:,#remote-settings-dummy/v1",
  "dom.events.testing.asyncClipboard": true,
  // Fewer processes start sooner.
  "dom.ipc.processPrelaunch.enabled": false,
  "fission.autostart": false,
};

const LAUNCHERS = {
  chromium: (executablePath) =>
    chromium.launch({
      executablePath,
      args: [`--host-resolver-rules=${CHROMIUM_HOSTS.join(", ")}`, "--no-proxy-server"],
    }),
  firefox: (executablePath) =>
    firefox.launch({
      executablePath,
      channel: "moz-firefox", // any Firefox, through WebDriver BiDi
      firefoxUserPrefs: FIREFOX_PREFERENCES,
      // Without this, Firefox ignores services.settings.server.
      env: { ...process.env, MOZ_REMOTE_SETTINGS_DEVTOOLS: "1" },
    }),
  webkit: launchWebKit, // It has no traffic of its own.
};

export const browserName = process.env.BROWSER_NAME ?? "chromium";
export const launch = LAUNCHERS[browserName];
