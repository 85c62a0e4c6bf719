'use strict';

const { execFile } = require('node:child_process');
const fs = require('node:fs');

const { DeviceBuffer } = require('./buffer');
const { Channel } = require('./channel');
const { CubekError, invalidArgument } = require('./error');
const { Payload, Tensor, isTensor } = require('./tensor');

const SYSTEM_SOCKET = '/run/cubek/cubek.sock';
const LONGEST_TIMEOUT_SECONDS = 2e6; // a timer counts milliseconds in 31 bits; a longer one is no limit

// These hide GPUs. Where one is set, cubek-client knows which daemon serves that setting.
const GPU_VARIABLES = ['CUDA_VISIBLE_DEVICES', 'HIP_VISIBLE_DEVICES', 'ROCR_VISIBLE_DEVICES', 'GPU_DEVICE_ORDINAL'];

/** Resolves to the socket of a daemon that suits this environment. */
function findOrStartDaemon(timeout, hidingVariable) {
  const env = { ...process.env, CUBEK_TIMEOUT_SECONDS: String(timeout) };
  return new Promise((resolve, reject) => {
    execFile('cubek-client', ['start'], { env }, (failure, stdout, stderr) => {
      if (failure) {
        const need = hidingVariable ? `${hidingVariable} is set` : 'no daemon can be reached';
        const cause = `${need}, and cubek-client, which would start a daemon for you, is not on PATH`;
        reject(new CubekError(stderr.trim() || cause, 'connection'));
        return;
      }
      process.stderr.write(stderr);
      resolve(stdout.slice(0, -1));
    });
  });
}

async function openDefaultChannel(timeout) {
  const hidingVariable = GPU_VARIABLES.find((name) => name in process.env);
  const folder = process.env.XDG_RUNTIME_DIR;
  const usual = folder ? [`${folder}/cubek.sock`, SYSTEM_SOCKET] : [SYSTEM_SOCKET];
  for (const path of hidingVariable ? [] : usual) {
    const channel = fs.existsSync(path) && (await Channel.open(path, timeout).catch(() => null));
    if (channel) return channel;
  }
  return Channel.open(await findOrStartDaemon(timeout, hidingVariable), timeout);
}

function readTimeout(given) {
  const [name, value] =
    given === undefined ? ['CUBEK_TIMEOUT_SECONDS', process.env.CUBEK_TIMEOUT_SECONDS || 0] : ['timeoutSeconds', given];
  const seconds = Number(value);
  if (!(seconds >= 0)) throw invalidArgument(`${name} is a number of seconds, such as 30 or 0.5; not '${value}'`);
  return seconds < LONGEST_TIMEOUT_SECONDS ? seconds : 0;
}

/** Lays recipes and inputs over a kernel. A description's own recipes are keyed by their whole heads. */
function extend(kernel, recipes = {}, inputs = {}) {
  if (!Object.keys(recipes).length && !Object.keys(inputs).length) return kernel;
  const description = typeof kernel === 'string' ? { use: kernel } : kernel;
  const deriving = ['gradient', 'forward'].find((key) => description[key]);
  if (deriving) return { ...description, [deriving]: extend(description[deriving], recipes, inputs) };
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

  async show(kernel, args, name, options = {}) {
    const { result, payload } = await this.#send('show', kernel, args, { ...options, names: [name], reply: 'bytes' });
    return { value: Tensor.fromReply(result.outputs[name], payload), axes: [], ...result.values[name] };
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
  const { path = process.env.CUBEK_SOCKET, device, timeoutSeconds } =
    typeof options === 'string' ? { path: options } : options;
  const timeout = readTimeout(timeoutSeconds);
  return new Connection(await (path ? Channel.open(path, timeout) : openDefaultChannel(timeout)), device);
}

module.exports = { Connection, connect };
