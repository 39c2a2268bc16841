
const MAX_DIFF_CELLS = 4e6;

function splitTokens(text, isCode) {
  return text.match(isCode ? /[^\n]*\n|[^\n]+/g : /\s*[\p{L}\p{M}\p{N}]+|\s*\S/gu) ?? [];
}

// `lengths[i][j]` is the length of the longest common subsequence of the tokens from `i` and from `j`.
function computeCommonLengths(oldTokens, newTokens) {
  const lengths = Array.from({ length: oldTokens.length + 1 }, () => new Uint16Array(newTokens.length + 1));
  for (let i = oldTokens.length - 1; i >= 0; i--)
    for (let j = newTokens.length - 1; j >= 0; j--)
      lengths[i][j] = oldTokens[i] === newTokens[j] ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
  return lengths;
}

// Marks deletions and insertions: by line for code, and by word for prose. A rewritten text is returned unmarked.
function renderDiff(oldText, newText, isCode) {
  const [oldTokens, newTokens] = [splitTokens(oldText, isCode), splitTokens(newText, isCode)];
  if (oldTokens.length * newTokens.length > MAX_DIFF_CELLS) return newText;
  const lengths = computeCommonLengths(oldTokens, newTokens);
  if (3 * lengths[0][0] < Math.min(oldTokens.length, newTokens.length)) return newText;
  const segments = [];
  const appendToken = (tag, token) => {
    if (segments.at(-1)?.tag === tag) segments.at(-1).text += token;
    else segments.push({ tag, text: token });
  };
  for (let i = 0, j = 0; i < oldTokens.length || j < newTokens.length; ) {
    if (oldTokens[i] === newTokens[j]) {
      appendToken("span", newTokens[j++]);
      i++;
    } else if (j === newTokens.length || (i < oldTokens.length && lengths[i + 1][j] >= lengths[i][j + 1])) {
      appendToken("del", oldTokens[i++]);
    } else {
      appendToken("ins", newTokens[j++]);
    }
  }
  return segments.map(({ tag, text }) => html(tag, {}, text));
}
