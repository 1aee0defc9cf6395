// Stands in for real computation. It counts rounds, not time, so a slower CPU takes longer.
function crunch(rounds) {
  let hash = 1;
  for (let round = 0; round < rounds; round++) hash = Math.imul(hash ^ round, 16777619);
  globalThis.checksum = hash;
}
