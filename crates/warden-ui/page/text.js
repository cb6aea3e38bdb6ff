// Makes a test's output readable outside a terminal.

/** Control sequences such as colours, system commands such as links, and two-character escapes. */
const ESCAPE_CODES = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])/g;

/** @param {string} text */
export const withoutEscapeCodes = (text) => text.replace(ESCAPE_CODES, "").trimEnd();
