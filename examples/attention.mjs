// Causal attention from Node. Equal scores make each row the mean of the values so far: 1, 2, 3.
import { connect, tensor } from 'cubek';

const zeros = tensor(new Float32Array(3), [1, 1, 3, 1]);
const values = tensor(Float32Array.of(1, 3, 5), [1, 1, 3, 1]);

const gpu = await connect();
const { outputs } = await gpu.run('attention', { q: zeros, k: zeros, v: values }, { recipes: { mask: 'j <= i' } });
console.log(outputs.o.data.join('\n'));
