'use strict';
// Client of cubekd, the daemon that compiles and runs GPU kernels. index.d.ts documents it.

const { connect, Connection } = require('./lib/connection');
const { DeviceBuffer } = require('./lib/buffer');
const { CubekError } = require('./lib/error');
const { Tensor, tensor } = require('./lib/tensor');

module.exports = { connect, tensor, Connection, CubekError, DeviceBuffer, Tensor };
