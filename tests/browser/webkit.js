// Playwright drives only its own build of WebKit. This gives the system's WebKitGTK, through
// WebDriver and Xvfb, as much of Playwright's Page as the scripts marked for WebKit use. WebDriver
// tells nothing of the console or of requests, so only uncaught errors are reported.

import { spawn } from "node:child_process";
import { once, EventEmitter } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import net from "node:net";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

const ELEMENT = "element-6066-11e4-a52e-4f735466cecf";
const ANSWER_MS = 30_000;
const KEYS = {
  Enter: "\uE007",
  Shift: "\uE008",
  Control: "\uE009",
  Escape: "\uE00C",
  Space: " ",
  ArrowRight: "\uE014",
};

/** Runs in the page. A selector may end in :visible. */
function findAll(selector, pattern = "") {
  const css = selector.replace(/:visible$/, "");
  return [...document.querySelectorAll(css)].filter(
    (each) =>
      (css === selector || each.checkVisibility({ visibilityProperty: true })) &&
      new RegExp(pattern).test(each.textContent.replace(/\s+/g, " ").trim()),
  );
}

/** Runs in the page. */
function keepErrors() {
  const errors = (globalThis.keptErrors = []);
  addEventListener("error", ({ message }) => errors.push(message));
  addEventListener("unhandledrejection", ({ reason }) => errors.push(String(reason)));
}

/** Runs in the page. WebKit lets no script read the clipboard, so what it has taken is kept. */
function echoClipboard() {
  const { clipboard } = navigator;
  const write = clipboard.writeText.bind(clipboard);
  clipboard.writeText = async (text) => {
    await write(text);
    clipboard.readText = async () => text;
  };
}

class Locator {
  constructor(page, selector, pattern = "") {
    Object.assign(this, { page, selector, pattern });
  }

  #withAll(action, argument) {
    const query = JSON.stringify([this.selector, this.pattern]);
    return this.page.evaluate(`(it) => (${action})((${findAll})(...${query}), it)`, argument);
  }

  first() {
    return this;
  }

  count() {
    return this.#withAll((all) => all.length);
  }

  allTextContents() {
    return this.#withAll((all) => all.map((each) => each.textContent));
  }

  async evaluate(action, argument) {
    const found = await this.page.until(`${this.selector} is absent`, () =>
      this.#withAll(`async ([first], it) => first && [await (${action})(first, it)]`, argument),
    );
    return found[0];
  }

  boundingBox() {
    return this.evaluate((element) => element.getBoundingClientRect().toJSON());
  }

  async click() {
    const isReady = (element) => element.checkVisibility() && !element.disabled && element;
    const element = await this.page.until(`${this.selector} cannot be clicked`, () =>
      this.evaluate(isReady),
    );
    await this.page.send("POST", `element/${element[ELEMENT]}/click`, {});
  }
}

class Page extends EventEmitter {
  #patienceMs;
  #initScripts = [[keepErrors], [echoClipboard]];
  #url;
  #pointer = { x: 0, y: 0 };

  constructor(send) {
    super();
    this.send = send;
  }

  mouse = {
    move: (x, y) => {
      this.#pointer = { x: Math.round(x), y: Math.round(y) };
      return this.#act("pointer", { type: "pointerMove", ...this.#pointer });
    },
    down: () => this.#act("pointer", { type: "pointerDown", button: 0 }),
    up: () => this.#act("pointer", { type: "pointerUp", button: 0 }),
    // WebDriver's own wheel goes in notches, and without the keys that are held.
    wheel: (deltaX, deltaY) =>
      this.evaluate(
        (init) =>
          document
            .elementFromPoint(init.clientX, init.clientY)
            .dispatchEvent(new WheelEvent("wheel", { bubbles: true, cancelable: true, ...init })),
        {
          ...{ deltaX, deltaY, clientX: this.#pointer.x, clientY: this.#pointer.y },
          shiftKey: this.#held.has("Shift"),
        },
      ),
  };

  #held = new Set();
  keyboard = {
    down: (key) => {
      this.#held.add(key);
      return this.#act("key", { type: "keyDown", value: KEYS[key] ?? key });
    },
    up: (key) => {
      this.#held.delete(key);
      return this.#act("key", { type: "keyUp", value: KEYS[key] ?? key });
    },
    press: async (chord) => {
      const keys = chord.split("+");
      for (const key of keys) await this.keyboard.down(key);
      for (const key of keys.reverse()) await this.keyboard.up(key);
    },
  };

  #act(type, action) {
    return this.send("POST", "actions", { actions: [{ type, id: type, actions: [action] }] });
  }

  setDefaultTimeout(ms) {
    this.#patienceMs = ms;
  }

  async until(complaint, attempt) {
    for (const deadline = Date.now() + this.#patienceMs; Date.now() < deadline; await sleep(100)) {
      const result = await attempt();
      if (result) return result;
    }
    throw new Error(complaint);
  }

  /** Also fetches the page's address and errors. */
  async evaluate(action, argument = null) {
    const script = `return (async () => ({
      result: await (${action})(arguments[0]),
      url: location.href,
      errors: globalThis.keptErrors?.splice(0) ?? [],
    }))()`;
    const answer = await this.send("POST", "execute/sync", { script, args: [argument] });
    this.#url = answer.url;
    for (const message of answer.errors) this.emit("pageerror", new Error(message));
    return answer.result;
  }

  /** A moment old, since Playwright's does not wait. */
  url() {
    this.evaluate(() => {}).catch(() => {});
    return this.#url;
  }

  /** They run just after the page has loaded, not before. */
  addInitScript(...script) {
    this.#initScripts.push(script);
  }

  async #load(command, parameters) {
    await this.send("POST", command, parameters);
    const isNew = () => document.readyState === "complete" && !globalThis.keptErrors;
    await this.until("the page does not load", () => this.evaluate(isNew));
    for (const script of this.#initScripts) await this.evaluate(...script);
  }

  goto(url) {
    return this.#load("url", { url });
  }

  reload() {
    return this.#load("refresh", {});
  }

  async setViewportSize({ width, height }) {
    const frame = await this.evaluate(() => [outerWidth - innerWidth, outerHeight - innerHeight]);
    await this.send("POST", "window/rect", { width: width + frame[0], height: height + frame[1] });
  }

  locator(selector, { hasText } = {}) {
    return new Locator(this, selector, hasText?.source);
  }

  click(selector) {
    return this.locator(selector).click();
  }

  textContent(selector) {
    return this.locator(selector).evaluate((element) => element.textContent);
  }

  inputValue(selector) {
    return this.locator(selector).evaluate((element) => element.value);
  }

  async isHidden(selector) {
    return (await this.locator(`${selector}:visible`).count()) === 0;
  }

  waitForSelector(selector, { state } = {}) {
    const wanted = state === "attached" ? selector : selector.replace(/(:visible)?$/, ":visible");
    return this.until(`${wanted} is absent`, () => this.locator(wanted).count());
  }

  async selectOption(selector, value) {
    const pick = (select, wanted) => {
      const option = [...select.options].find((each) => [each.value, each.text].includes(wanted));
      if (!option) return false;
      option.selected = true;
      for (const type of ["input", "change"]) {
        select.dispatchEvent(new Event(type, { bubbles: true }));
      }
      return true;
    };
    await this.until(`${selector} lacks ${value}`, () =>
      this.locator(selector).evaluate(pick, value),
    );
  }

  async fill(selector, text) {
    await this.locator(selector).evaluate((field) => {
      field.focus();
      field.select();
    });
    for (const letter of text) await this.keyboard.press(letter);
  }

  async screenshot({ path }) {
    // WebKit waits for its next painting, and a page at rest has none.
    await this.evaluate(() => void document.body.animate({ opacity: [1, 0.999] }, 10_000));
    await writeFile(path, await this.send("GET", "screenshot"), "base64");
  }
}

async function freePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

export async function launch(driverPath) {
  const [home, port] = [await mkdtemp(`${tmpdir()}/webkit-`), await freePort()];
  const { PATH, PULSE_SERVER } = process.env;
  const env = { PATH, PULSE_SERVER, HOME: home, LANG: "C.UTF-8", NO_AT_BRIDGE: "1" };
  const screen = ["--auto-servernum", "--server-args=-screen 0 1600x1200x24"];
  const driver = spawn("xvfb-run", [...screen, driverPath, `--port=${port}`], {
    env: { ...env, WEBKIT_DISABLE_COMPOSITING_MODE: "1", GIO_USE_PROXY_RESOLVER: "dummy" },
    stdio: "ignore",
    detached: true, // A process group, so that one signal ends all of it.
  });
  const stop = () => driver.exitCode ?? driver.signalCode ?? process.kill(-driver.pid);
  process.on("exit", stop);

  // WebKit takes one command at a time.
  let last = Promise.resolve();
  const send = (method, path, parameters) => {
    const answer = last.then(async () => {
      const body = parameters && JSON.stringify(parameters);
      const request = { method, body, signal: AbortSignal.timeout(ANSWER_MS) };
      const response = await fetch(`http://127.0.0.1:${port}/${path}`, request).catch((cause) => {
        throw new Error(`no answer to ${path} ${body}`, { cause });
      });
      const { value } = await response.json();
      if (!response.ok) throw new Error(`${path}: ${value.error}: ${value.message}`);
      return value;
    });
    last = answer.catch(() => {});
    return answer;
  };
  while (!(await send("GET", "status").catch(() => false))) {
    if (driver.exitCode !== null) throw new Error("WebKitWebDriver could not start under Xvfb");
    await sleep(100);
  }
  const { sessionId } = await send("POST", "session", { capabilities: {} });
  return {
    async newPage({ viewport }) {
      const page = new Page((verb, path, it) => send(verb, `session/${sessionId}/${path}`, it));
      await page.setViewportSize(viewport);
      return page;
    },
    async close() {
      await send("DELETE", `session/${sessionId}`);
      stop();
      await once(driver, "exit");
      await rm(home, { recursive: true, force: true });
    },
  };
}
