// With "api", prints the loader's public API, a member a line. Otherwise calls TensorFlow, after "activate" if given.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.InteropServices;

static class Program
{
    const BindingFlags Declared = BindingFlags.Public | BindingFlags.Instance | BindingFlags.Static | BindingFlags.DeclaredOnly;

    [DllImport("tensorflow")]
    static extern IntPtr TF_Version();

    static void Main(string[] arguments)
    {
        if (arguments.Contains("api"))
        {
            var types = typeof(TfEnv.Deployment).Assembly.GetExportedTypes().Where(type => type.Namespace == "TfEnv");
            foreach (string line in types.SelectMany(Describe).Order(StringComparer.Ordinal))
                Console.WriteLine(line);
            return;
        }
        if (arguments.Contains("activate"))
            TfEnv.Deployment.Activate();
        try
        {
            Console.WriteLine(Marshal.PtrToStringAnsi(TF_Version()));
        }
        catch (DllNotFoundException)
        {
            Console.WriteLine("not found");
        }
    }

    static IEnumerable<string> Describe(Type type)
    {
        yield return $"{type} : {type.BaseType}";
        foreach (var property in type.GetProperties(Declared))
        {
            if (property.GetGetMethod() is MethodInfo getter)
                yield return $"{type}.{property.Name} {{ get; }} : {Static(getter)}{property.PropertyType}";
        }
        foreach (var method in type.GetMethods(Declared).Where(method => !method.IsSpecialName))
            yield return $"{type}.{method.Name}({Parameters(method)}) : {Static(method)}{method.ReturnType}";
    }

    static string Static(MethodInfo method) => method.IsStatic ? "static " : "";

    static string Parameters(MethodInfo method) => string.Join(", ", method.GetParameters().Select(Parameter));

    static string Parameter(ParameterInfo parameter)
    {
        string text = $"{parameter.ParameterType} {parameter.Name}";
        return parameter.HasDefaultValue ? $"{text} = {parameter.DefaultValue ?? "null"}" : text;
    }
}
