// In examples/c-api:  tfenv deploy --libtensorflow && dotnet run --project App
using System;
using Binding;

Console.WriteLine($"libtensorflow {TensorFlow.Version}");
if (args is ["--which"])
{
    // Optional: the first call into TensorFlow has already selected a runtime, and this only asks which.
    Console.WriteLine($"profile: {TfEnv.Deployment.Activate().Profile}");
    return;
}
Console.WriteLine($"eager: 7 squared is {TensorFlow.Square(7)}");
Console.WriteLine($"graph: the gradient is {TensorFlow.Gradient(3)}");
if (args is ["--string", var text])
    Console.WriteLine($"string: {Strings.RoundTrip(text)}");
