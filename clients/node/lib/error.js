'use strict';

/** The string that a JSON pointer names, or ''. */
function findString(params, pointer) {
  const keys = pointer.split('/').slice(1);
  const found = keys.reduce((value, key) => value?.[key.replaceAll('~1', '/').replaceAll('~0', '~')], params);
  return typeof found === 'string' ? found : '';
}

class CubekError extends Error {
  constructor(message, kind, { pointer = '', column = 0, statement = '' } = {}) {
    const caret = statement && column ? `\n    ${statement.replace(/\s/g, ' ')}\n    ${'^'.padStart(column)}` : '';
    super(`${pointer ? `${pointer}: ` : ''}${message}${caret}`);
    Object.assign(this, { name: 'CubekError', kind, pointer, column, statement });
  }

  static fromReply({ message, data: { kind = 'internal', pointer = '', column = 0 } = {} }, params) {
    return new CubekError(message, kind, { pointer, column, statement: findString(params, pointer) });
  }
}

function invalidArgument(message) {
  return new CubekError(message, 'invalid_argument');
}

module.exports = { CubekError, invalidArgument };
