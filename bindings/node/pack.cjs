// Runs before and after `npm pack`. The package holds an addon for the machine that built it, so it
// says which that is. The source builds anywhere, so the checkout's package.json does not.
'use strict';

const fs = require('node:fs');

const LICENCES = ['LICENSE-APACHE', 'LICENSE-MIT'];

process.chdir(__dirname);
const manifest = JSON.parse(fs.readFileSync('package.json', 'utf8'));
if (process.argv[2] === 'before') {
  Object.assign(manifest, { os: [process.platform], cpu: [process.arch] });
  for (const name of LICENCES) fs.copyFileSync(`../../${name}`, name);
} else {
  delete manifest.os;
  delete manifest.cpu;
  for (const name of LICENCES) fs.rmSync(name);
}
fs.writeFileSync('package.json', `${JSON.stringify(manifest, null, 2)}\n`);
