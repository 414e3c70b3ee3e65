// Installed by keelmark, which rewrites this file. Delete this line to keep your own edits.
// It has keelmark take a checkpoint at each prompt and around each tool. It never fails a tool.
import { spawn } from "node:child_process";

const PROGRAM = "keelmark-hook";
const TIMEOUT_MS = 15000;
const HARMLESS = new Set(["read", "glob", "grep", "list"]);

// Resolves to the hook's reply, which is empty if anything goes wrong.
function ask(event, payload) {
  return new Promise((resolve) => {
    const hook = spawn(PROGRAM, ["opencode", event], { stdio: ["pipe", "pipe", "ignore"] });
    let reply = "";
    const timer = setTimeout(() => {
      hook.kill();
      resolve("");
    }, TIMEOUT_MS);
    const finish = () => {
      clearTimeout(timer);
      resolve(reply);
    };
    hook.on("error", finish).on("close", finish);
    hook.stdout.on("data", (chunk) => (reply += chunk));
    hook.stdin.on("error", () => {});
    hook.stdin.end(JSON.stringify(payload));
  });
}

export const Keelmark = async ({ client, directory, worktree }) => {
  const parents = new Map(); // a subagent's steps belong to the turn of the session that started it
  const running = new Map(); // a tool that throws gets no `tool.execute.after`
  let queue = Promise.resolve(); // opencode does not wait for `event`, and the order matters

  const inTopSession = (input) => ({ ...input, sessionID: parents.get(input.sessionID) ?? input.sessionID });

  const tell = (event, payload) => {
    queue = queue
      .then(() => ask(event, { ctx: { directory, worktree }, ...payload }))
      .then((reply) => {
        const message = JSON.parse(reply).systemMessage;
        if (message) client.tui.showToast({ body: { message, variant: "warning" } }).catch(() => {});
      })
      .catch(() => {});
    return queue;
  };

  const ended = async (callID) => {
    const input = running.get(callID);
    if (running.delete(callID)) await tell("tool.execute.after", { input });
  };

  return {
    "chat.message": async (input, { parts }) => {
      if (parents.has(input.sessionID)) return;
      await tell("chat.message", { input, output: { parts: parts.filter((part) => part.type === "text") } });
    },
    "tool.execute.before": async (input, { args }) => {
      if (HARMLESS.has(input.tool)) return;
      running.set(input.callID, { ...inTopSession(input), args });
      await tell("tool.execute.before", { input: inTopSession(input), output: { args } });
    },
    "tool.execute.after": (input) => ended(input.callID),
    event: async ({ event }) => {
      const { info, part, sessionID } = event.properties ?? {};
      if (event.type === "session.created" && info?.parentID) {
        parents.set(info.id, parents.get(info.parentID) ?? info.parentID);
      } else if (event.type === "message.part.updated" && part?.state?.status === "error") {
        await ended(part.callID);
      } else if (event.type === "session.idle" && !parents.has(sessionID)) {
        await tell("session.idle", { event });
      }
    },
  };
};
