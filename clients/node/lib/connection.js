'use strict';

const { execFile } = require('node:child_process');
const fs = require('node:fs');

const { DeviceBuffer } = require('./buffer');
const { Channel } = require('./channel');
const { CubekError, invalidArgument } = require('./error');
const { Payload, Tensor, isTensor } = require('./tensor');

const SYSTEM_SOCKET = '/run/cubek/cubek.sock';

/** Resolves to the socket of the user's own daemon. */
function startDaemon() {
  return new Promise((resolve, reject) => {
    execFile('cubek-client', ['start'], (failure, stdout, stderr) => {
      if (failure) {
        const cause = 'no daemon can be reached, and cubek-client, which would start one, is not on PATH';
        reject(new CubekError(stderr.trim() || cause, 'connection'));
        return;
      }
      process.stderr.write(stderr);
      resolve(stdout.slice(0, -1));
    });
  });
}

async function openDefaultChannel() {
  const folder = process.env.XDG_RUNTIME_DIR;
  for (const path of folder ? [`${folder}/cubek.sock`, SYSTEM_SOCKET] : [SYSTEM_SOCKET]) {
    const channel = fs.existsSync(path) && (await Channel.open(path).catch(() => null));
    if (channel) return channel;
  }
  return Channel.open(await startDaemon());
}

/** Lays recipes and inputs over a kernel. A description's own recipes are keyed by their whole heads. */
function extend(kernel, recipes = {}, inputs = {}) {
  if (!Object.keys(recipes).length && !Object.keys(inputs).length) return kernel;
  const description = typeof kernel === 'string' ? { use: kernel } : kernel;
  const heads = new Map(Object.keys(description.recipes ?? {}).map((head) => [head.split('(')[0].trim(), head]));
  const bodies = Object.entries(recipes).map(([name, body]) => [heads.get(name) ?? name, body]);
  return {
    ...description,
    inputs: { ...description.inputs, ...inputs },
    recipes: { ...description.recipes, ...Object.fromEntries(bodies) },
  };
}

// Each method sends before its first `await`, so requests take effect in the order of the calls.
class Connection {
  #channel;
  #device;

  constructor(channel, device) {
    this.#channel = channel;
    this.#device = device;
  }

  async run(kernel, args = {}, { keep, ...options } = {}) {
    keep ??= Object.values(args).some((value) => value instanceof DeviceBuffer);
    const { result, payload } = await this.#send('run', kernel, args, { ...options, reply: keep ? 'buffer' : 'bytes' });
    const outputs = Object.entries(result.outputs).map(([name, form]) => {
      if (args[name] instanceof DeviceBuffer) return [name, args[name]];
      return [name, 'buffer' in form ? new DeviceBuffer(this.#channel, form) : Tensor.fromReply(form, payload)];
    });
    return { ...result, outputs: Object.fromEntries(outputs) };
  }

  async compile(kernel, args = {}, options = {}) {
    const device = options.target ? undefined : this.#device;
    const { result } = await this.#send('compile', kernel, args, { device, ...options });
    return result.binary ? { ...result, binary: Buffer.from(result.binary, 'base64') } : result;
  }

  async bench(kernel, args = {}, options = {}) {
    return (await this.#send('bench', kernel, args, options)).result;
  }

  async put(value, options = {}) {
    const payload = new Payload();
    return this.#makeBuffer('put', { tensor: this.#formOf('tensor', value, payload), ...options }, payload);
  }

  async zeros(shape, { dtype = 'f32', ...options } = {}) {
    return this.#makeBuffer('alloc', { dtype, shape, ...options });
  }

  async buffer(name) {
    return new DeviceBuffer(this.#channel, await this.call('buffers', { buffer: name }), true);
  }

  async info() {
    return this.call('info');
  }

  async call(method, params = {}) {
    return (await this.#channel.send(method, params)).result;
  }

  close() {
    this.#channel.close();
  }

  #formOf(name, value, payload) {
    if (value instanceof DeviceBuffer) return value.formOn(this.#channel);
    if (isTensor(value)) return payload.add(value);
    if (isTensor(value?.data)) return payload.add(new Tensor(value.data, value.shape, value));
    if (Array.isArray(value) && value.some(isTensor)) {
      throw invalidArgument(`'${name}' is a list of typed arrays; join them, and give tensor() the shape`);
    }
    return value ?? undefined;
  }

  #send(method, kernel, args, { recipes, inputs, ...options }) {
    const payload = new Payload();
    const forms = Object.entries(args).map(([name, value]) => [name, this.#formOf(name, value, payload)]);
    const params = { kernel: extend(kernel, recipes, inputs), args: Object.fromEntries(forms) };
    return this.#channel.send(method, { ...params, device: this.#device, ...options }, payload);
  }

  async #makeBuffer(method, params, payload) {
    const { result } = await this.#channel.send(method, { device: this.#device, ...params }, payload);
    return new DeviceBuffer(this.#channel, result, params.name !== undefined);
  }
}

async function connect(options = {}) {
  const { path = process.env.CUBEK_SOCKET, device } = typeof options === 'string' ? { path: options } : options;
  return new Connection(await (path ? Channel.open(path) : openDefaultChannel()), device);
}

module.exports = { Connection, connect };
