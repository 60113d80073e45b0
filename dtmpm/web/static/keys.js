// What a key means, and where the focus rests. No other file decides whether a letter is text or a shortcut.

import { state } from "./api.js";
import { h, key } from "./dom.js";

const DIGITS = [..."1234567890"];
const ARROWS = { ArrowRight: "s", ArrowLeft: "u" };
const ROW_COMMANDS = ["s", "u", "y", "g"];

const $ = (selector) => document.querySelector(selector);

/** Then classes are typed, and no bare letter skips, undoes or redoes, wherever the focus is. */
export const hasManyClasses = () => state.classes.length > DIGITS.length;

/** Return each class's key. A class that is named by a digit has that digit. */
export function classKeys() {
  if (hasManyClasses()) return new Map();
  const names = state.classes.map(({ name }) => name);
  const free = DIGITS.filter((digit) => !names.includes(digit));
  return new Map(names.map((name) => [name, DIGITS.includes(name) ? name : free.shift()]));
}

export function classOfKey(event) {
  // On a French keyboard the top row gives digits only with Shift.
  const digit = DIGITS.includes(event.key) ? event.key : !event.shiftKey && event.code.match(/^Digit(\d)$/)?.[1];
  return [...classKeys()].find(([, each]) => each === digit)?.[0];
}

/** A button that shows the key for its command. */
export function commandButton(text, command, onclick) {
  const [letter, isTyped] = [command.toUpperCase(), hasManyClasses()];
  const shown = isTyped ? ({ s: "→", u: "←" }[command] ?? `Alt ${letter}`) : letter;
  return h("button", { type: "button", onclick, "aria-keyshortcuts": isTyped ? `Alt+${letter}` : letter }, key(shown), text);
}

const typingBox = () => (hasManyClasses() ? $("main [role=combobox]") : null);

/** Put the focus where a screen takes its keys. */
export function restFocus() {
  (typingBox() ?? $("main")).focus({ preventScroll: true });
}

/** Make the class box ready for a new row, unless the user is busy elsewhere. */
export function readyFocus() {
  if (!document.activeElement.matches("input, select, textarea, nav *")) typingBox()?.focus();
}

/** Redraw, and give the focus back to the control that had it, or to its successor of the same name. */
export function keepingFocus(redraw) {
  const had = document.activeElement;
  redraw();
  const twin = had.dataset.focus && $(`[data-focus="${CSS.escape(had.dataset.focus)}"]`);
  if (document.activeElement !== had) (had.isConnected ? had : twin)?.focus({ preventScroll: true });
}

function chord(event) {
  const letter = (/^[a-z]$/i.test(event.key) ? event.key : event.code.match(/^Key(.)$/)?.[1])?.toLowerCase();
  if (event.altKey) return event.ctrlKey || event.metaKey ? null : letter;
  return { z: event.shiftKey ? "y" : "u", y: "y" }[letter];
}

/** Return the command that a key stands for, or nothing if it is text or the browser's. */
function commandOf(event) {
  const { target, key: pressed } = event;
  const isInBox = target.matches("input, select, textarea");
  if (isInBox && (target.role !== "combobox" || target.value)) return null;
  if (event.ctrlKey || event.metaKey || event.altKey) return chord(event);
  if (pressed.length > 1 && pressed !== "Dead") return ARROWS[pressed] ?? pressed.toLowerCase();
  if (isInBox || pressed === " ") return null;
  if (typingBox() && !target.matches("nav *") && !"/?".includes(pressed)) return void typingBox().focus();
  return hasManyClasses() && ROW_COMMANDS.includes(pressed.toLowerCase()) ? null : pressed.toLowerCase();
}

/** Empty a search box, or else leave a box. From the class box, which takes all letters, the way out is the menu. */
function escape({ target }) {
  if (target.type === "search" && target.value) {
    target.value = "";
    target.dispatchEvent(new Event("input"));
  }
  if (target === typingBox()) $("nav [aria-current]").focus();
  else if (typingBox() || target.matches("input, select, textarea, nav *")) restFocus();
}

/** `obey(event)` gets each key that is a command, named in `event.command`, and says whether it took it. */
export function listen(obey) {
  addEventListener("keydown", (event) => {
    if (!state || event.defaultPrevented || event.isComposing || $("dialog[open]")) return;
    event.command = commandOf(event);
    if (event.command && obey(event)) event.preventDefault();
    else if (event.key === "Escape") escape(event);
  });
}
