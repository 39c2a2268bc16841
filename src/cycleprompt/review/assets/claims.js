
const isClaimList = (value) =>
  Array.isArray(value) && value.length > 0 && value.every((claim) => typeof claim?.text === "string" && "supported" in claim);

// Returns the sorted, merged [start, end] ranges of the unsupported claims, in UTF-16 units of `text`.
function findUnsupportedRanges(text, claims) {
  const codePoints = [...text];
  const toOffset = (index) => codePoints.slice(0, index).join("").length;
  const ranges = [];
  for (const claim of claims.filter(({ supported }) => supported === false)) {
    if (Number.isInteger(claim.start) && Number.isInteger(claim.end)) ranges.push([toOffset(claim.start), toOffset(claim.end)]);
    else if (text.includes(claim.text)) ranges.push([text.indexOf(claim.text), text.indexOf(claim.text) + claim.text.length]);
  }
  const mergedRanges = [];
  for (const [start, end] of ranges.sort((first, second) => first[0] - second[0])) {
    const previous = mergedRanges.at(-1);
    if (previous && start <= previous[1]) previous[1] = Math.max(previous[1], end);
    else mergedRanges.push([start, end]);
  }
  return mergedRanges;
}

function markUnsupportedClaims(text, claims) {
  const parts = [];
  let offset = 0;
  for (const [start, end] of findUnsupportedRanges(text, claims)) {
    parts.push(text.slice(offset, start), html("mark", { title: "The image does not support this claim" }, text.slice(start, end)));
    offset = end;
  }
  return [...parts, text.slice(offset)];
}

function renderClaim({ text, score, supported }) {
  const hasScore = typeof score === "number";
  return html("li", { class: supported === false ? "claim unsupported" : "claim" },
    html("span", { class: "meter" }, hasScore && html("span", { style: `width:${100 * clamp(score, 0, 1)}%` })),
    html("span", { class: "claim-score" }, hasScore && formatScore(score)),
    html("span", { dir: "auto" }, text));
}

// Unsupported claims come first, weakest first. The others are collapsed unless `isExpanded`.
function renderClaims(claims, isExpanded = false) {
  const sortedClaims = claims.slice().sort((first, second) => (first.score ?? 0) - (second.score ?? 0));
  const unsupported = sortedClaims.filter((claim) => claim.supported === false);
  const others = sortedClaims.filter((claim) => claim.supported !== false);
  const renderGroup = (group) => html("ul", { class: "claims" }, group.map(renderClaim));
  const noun = others.every((claim) => claim.supported) ? "supported claim" : "other claim";
  return [
    unsupported.length > 0 && renderSection(formatCount(unsupported.length, "unsupported claim"), renderGroup(unsupported)),
    others.length > 0 && html("details", { open: isExpanded }, html("summary", {}, formatCount(others.length, noun)), renderGroup(others)),
  ];
}
