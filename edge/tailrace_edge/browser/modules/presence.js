// Turns a channel's presence events, of which most are differences, into whole states.

/** The members after `event`, or undefined if it gives only a count. */
export function membersAfter(earlier, { members, joined, left }) {
  if (members || !joined) return members;
  return earlier?.filter(({ sender }) => !left.includes(sender)).concat(joined);
}

/** What the application is told. The list is a copy, so sorting it does not spoil the next difference. */
export function wholePresence({ channel, count }, members) {
  return { type: "presence", channel, count, ...(members && { members: members.map((each) => ({ ...each })) }) };
}
