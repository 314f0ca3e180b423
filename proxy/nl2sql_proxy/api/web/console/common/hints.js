// The server's hints also speak to operators, of settings and commands. An analyst can use neither.

const FOR_OPERATORS = /\[\[?[a-z]+\]|nl2sql[_ ][a-z]|NL2SQL_|\blog\b/;
const BY_SQLSTATE = {
  NL001: "Try other words, or those on the Schema page. If you know the SQL, you can give it.",
  NL002: "This is not your doing. Try again in a while, and tell an admin if it lasts.",
  22012: "Some row divides by zero. Reword the question to leave such rows out, or correct the SQL.",
  25006: "A question can only read.",
  42501: "Your login may not do this. An admin can give you access.",
  54000: "A limit has been reached. Ask for less, or try again later.",
  57014: "It took too long. Ask for less, such as a shorter period.",
  XX000: "This is a fault in nl2sql. Please tell an admin.",
};
const OTHERWISE = "Reword the question, or correct the SQL.";

/** Returns the error with only the advice that its reader can follow. */
export function forReader(error, { admin }) {
  if (!error.sqlstate) return error;
  const sentences = (error.hint ?? "").split(/(?<=\.) (?=[A-Z])/).filter(Boolean);
  const usable = sentences
    .map((sentence) => (FOR_OPERATORS.test(sentence) ? sentence.replace(/, or .*/, ".") : sentence))
    .filter((sentence) => !FOR_OPERATORS.test(sentence));
  const isOutage = error.sqlstate === "NL002";
  const hint = (!isOutage && usable.join(" ")) || (BY_SQLSTATE[error.sqlstate] ?? OTHERWISE);
  const forAdmin = admin && error.hint && error.hint !== hint ? ` For admins: ${error.hint}` : "";
  const message = error.message.replace(/\[[a-z]+\] (\w+)/, "its $1");
  return Object.assign(new Error(message), { ...error, hint: hint + forAdmin });
}
