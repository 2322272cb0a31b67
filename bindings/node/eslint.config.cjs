'use strict';

const js = require('@eslint/js');
const globals = require('globals');

const webgpu = Object.keys(globals.browser).filter((name) => /^(GPU|WGSL)/.test(name));

module.exports = [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { eqeqeq: 'error', strict: 'error', 'prefer-const': 'error' },
  },
  {
    files: ['test/**'],
    languageOptions: { globals: Object.fromEntries(webgpu.map((name) => [name, 'readonly'])) },
  },
];
