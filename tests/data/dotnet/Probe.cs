// Prints what the loader decides, as JSON, for the tests to compare with tfenv's own answer.
using System;
using System.Linq;
using System.Runtime.InteropServices;
using System.Text.Json;
using TfEnv;

[DllImport("libc")]
static extern IntPtr getenv(string name);

bool requireGpu = args.Contains("--require-gpu");
var checkedCodes = Deployment.Check(args[0], requireGpu).Select(finding => finding.Severity + " " + finding.Code).ToArray();
try
{
    var tf = Deployment.Activate(args[0], requireGpu);
    var environment = args.Skip(1).Where(name => name[0] != '-').ToDictionary(name => name, name => Marshal.PtrToStringUTF8(getenv(name)));
    if (Environment.GetEnvironmentVariable("PROBE_SECOND") is string second)
        Deployment.Activate(second);
    object gradient = null;
    if (tf.Kind == "python" || args.Contains("--as-python"))
    {
        var python = tf.ToPythonEnvironment();
        gradient = new[] { python.InterpreterPath.FullName, python.Home.FullName, python.DynamicLibraryPath.FullName,
            python.LanguageVersion.ToString(), python.Architecture.ToString(), python.Home.GetType().Name };
    }
    Console.WriteLine(JsonSerializer.Serialize(new { selected = tf.Profile, findings = checkedCodes, environment, gradient }));
    Console.In.ReadToEnd(); // the test decides how long the app runs
}
catch (TfEnvException problem)
{
    Console.WriteLine(JsonSerializer.Serialize(new { selected = (string)null, findings = checkedCodes, problem.Code, problem.Cause, problem.Fix }));
}
