// In this folder:  tfenv deploy && dotnet run
using System;
using Python.Runtime;

TfEnv.Deployment tf;
try
{
    tf = TfEnv.Deployment.Activate("tf-runtime");
}
catch (TfEnv.TfEnvException problem)
{
    Console.Error.WriteLine(problem.Message); // also in parts: Code, Cause and Fix
    return 1;
}
foreach (var finding in tf.Findings)
    Console.Error.WriteLine(finding);

Runtime.PythonDLL = tf.PythonLibrary;
PythonEngine.PythonHome = tf.PythonHome;
PythonEngine.ProgramName = tf.PythonExecutable;
PythonEngine.Initialize();

using (Py.GIL())
using (var scope = Py.CreateScope())
{
    // The graph API, so that this runs on TensorFlow 1.15 as well as on 2.
    scope.Exec("""
        import tensorflow as tf

        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.constant(3.0)
            y = tf.square(x)
            gradient = float(session.run(tf.gradients([y, tf.square(tf.square(y))], [x])[0]))
        """);
    Console.WriteLine($"TensorFlow {scope.Eval("tf.__version__")} ({tf.Profile}): the gradient is {scope.Get<double>("gradient")}");
}

// Without Shutdown the process hangs on exit. It would use BinaryFormatter, which .NET 8 turns off.
RuntimeData.FormatterType = typeof(NoopFormatter);
PythonEngine.Shutdown();
return 0;
