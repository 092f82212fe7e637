const [WIDTH, LABELS, SCALE, LINE, TOP] = [880, 370, 260, 22, 56];
const LONGEST = 1.5;

/** One bar for each ratio that has a target, as a share of what the target allows: shorter is better. */
export function chartOf(figures) {
  const drawn = figures.filter(({ kind, met }) => kind === "ratio" && met !== undefined);
  const height = TOP + drawn.length * LINE + 12;
  const bars = drawn.map(({ what, value, atLeast, atMost, met }, index) => {
    const length = Math.round(Math.min(atMost ? value / atMost : atLeast / value, LONGEST) * SCALE);
    const y = TOP + index * LINE;
    const note = `${value} (${atMost ? `≤ ${atMost}` : `≥ ${atLeast}`})${met ? "" : " missed"}`;
    return `<text x="${LABELS - 8}" y="${y + 12}" text-anchor="end">${what}</text>
<rect x="${LABELS}" y="${y}" width="${length}" height="15" fill="${met ? "#3274a1" : "#d1603d"}"/>
<text x="${LABELS + Math.max(length, SCALE) + 8}" y="${y + 12}">${note}</text>`;
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="12">
<title>Each measured ratio against its target</title>
<rect width="${WIDTH}" height="${height}" fill="#fff"/>
<text x="12" y="22" font-size="14" font-weight="bold">Each ratio as a share of what its target allows. Shorter is better.</text>
${bars.join("\n")}
<text x="${LABELS + SCALE}" y="${TOP - 12}" text-anchor="middle">target</text>
<path d="M${LABELS + SCALE} ${TOP - 8}V${height - 10}" stroke="#222" stroke-dasharray="4 3"/>
</svg>
`;
}
