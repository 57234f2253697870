// SPDX-License-Identifier: MIT
import 'dart:io';

void last() => Process.killPid(pid, ProcessSignal.sigkill);

void main(List<String> arguments) {
  switch (arguments[0]) {
    case 'idle':
      print('');
      stdin.readLineSync();
      break;
    case 'killed':
      last();
      break;
    default:
      print([Platform.executableArguments, arguments]);
  }
}
