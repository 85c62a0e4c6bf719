'use strict';
// Tensors that stay on a device.

const { invalidArgument } = require('./error');
const { Payload, Tensor, isTensor } = require('./tensor');

const collected = new FinalizationRegistry(({ channel, buffer }) => {
  channel.send('free', { buffer }).catch(() => {}); // a closed connection has freed it already
});

class DeviceBuffer {
  #channel;
  #key;

  /** One with a shared name outlives this object. */
  constructor(channel, { buffer, dtype, shape, device }, isNamed = false) {
    this.#channel = channel;
    this.#key = buffer;
    Object.assign(this, { dtype, shape, device });
    if (!isNamed) collected.register(this, { channel, buffer }, this);
  }

  /** The protocol's form, for a request on that channel. */
  formOn(channel) {
    if (channel !== this.#channel) throw invalidArgument('this buffer belongs to another connection');
    return { buffer: this.#key };
  }

  async read() {
    const { result, payload } = await this.#channel.send('get', { buffer: this.#key, reply: 'bytes' });
    return Tensor.fromReply(result.tensor, payload);
  }

  async write(value) {
    if (!isTensor(value)) throw invalidArgument('write takes a Tensor or a typed array');
    const payload = new Payload();
    const tensor = payload.add(value instanceof Tensor ? value : new Tensor(value, this.shape, { dtype: this.dtype }));
    await this.#channel.send('put', { tensor, into: { buffer: this.#key } }, payload);
  }

  async free() {
    collected.unregister(this);
    await this.#channel.send('free', { buffer: this.#key });
  }
}

module.exports = { DeviceBuffer };
