namespace TfEnv
{
    using System;
    using System.Collections.Generic;
    using System.IO;

    /// <summary>The runtime that this machine gets from a folder made by <c>tfenv deploy</c>.</summary>
    public sealed class Deployment
    {
        static readonly object Gate = new object();
        static Deployment? current;

        readonly Runtime runtime;

        Deployment(Runtime runtime, List<Finding> findings)
        {
            this.runtime = runtime;
            Findings = findings;
        }

        /// <summary>The deployment's folder.</summary>
        public string Directory => runtime.Folder;
        /// <summary>cpu, cuda, wsl2, directml, rocm or metal.</summary>
        public string Profile => runtime.Profile;
        /// <summary>python or libtensorflow.</summary>
        public string Kind => runtime.Kind;
        public bool UsesGpu => runtime.Gpu != null;
        public string TensorFlowVersion => runtime.TensorFlow;
        public string PythonVersion => runtime.Python ?? throw Lacks("Python");
        public string PythonHome => runtime.PythonHome ?? throw Lacks("Python");
        public string PythonLibrary => runtime.PythonLibrary ?? throw Lacks("Python");
        public string PythonExecutable => runtime.PythonExecutable ?? throw Lacks("Python");
        /// <summary>The file that <c>DllImport("tensorflow")</c> reaches.</summary>
        public string NativeLibraryPath => runtime.Library ?? throw Lacks("C library");
        /// <summary>Warnings, such as why a GPU runtime was passed over.</summary>
        public IReadOnlyList<Finding> Findings { get; }

        /// <summary>Checks the deployment, selects a runtime and prepares this process to load it.</summary>
        /// <param name="directory">By default, the deployment whose tfenv.props the project imports.</param>
        /// <param name="requireGpu">Throw rather than fall back to a CPU runtime.</param>
        /// <exception cref="TfEnvException">No runtime can be used; it carries the cause and the fix.</exception>
        public static Deployment Activate(string? directory = null, bool requireGpu = false)
        {
            lock (Gate)
            {
                if (current != null && directory == null && (current.UsesGpu || !requireGpu))
                    return current;
                var selection = Selection.Choose(Location.Find(directory), requireGpu);
                var chosen = selection.Runtime ?? throw new TfEnvException(selection.Findings);
                if (current == null)
                {
                    Activation.Apply(chosen, selection.VisibleDevices);
                    current = new Deployment(chosen, selection.Findings);
                    if (chosen.Library != null)
                        Imports.Redirect();
                }
                else if (current.runtime.Root != chosen.Root)
                {
                    throw new TfEnvException(Finding.Error("already-active", "another TensorFlow is already active",
                        $"This process uses {current.runtime.Root}, and a process can hold only one.",
                        "Activate one deployment, before anything else uses TensorFlow."));
                }
                return current;
            }
        }

        /// <summary>What is wrong, if anything. Loads no TensorFlow and changes nothing.</summary>
        public static IReadOnlyList<Finding> Check(string? directory = null, bool requireGpu = false)
        {
            try
            {
                return Selection.Choose(Location.Find(directory), requireGpu).Findings;
            }
            catch (TfEnvException problem)
            {
                return problem.Findings;
            }
        }

#if TFENV_GRADIENT
        /// <summary>The argument for <c>GradientEngine.UseEnvironment</c>.</summary>
        public global::LostTech.WhichPython.PythonEnvironment ToPythonEnvironment() =>
            new global::LostTech.WhichPython.PythonEnvironment(
                new FileInfo(PythonExecutable),
                new DirectoryInfo(PythonHome),
                new FileInfo(PythonLibrary),
                Version.Parse(PythonVersion),
                System.Runtime.InteropServices.RuntimeInformation.ProcessArchitecture);
#endif

        public override string ToString() => runtime.Label;

        internal TfEnvException Lacks(string what) => new TfEnvException(Finding.Error("wrong-kind",
            $"{runtime.Label} has no {what}",
            "Gradient and pythonnet need a Python runtime; the other bindings need the C library.",
            $"Deploy the other kind:  tfenv deploy {Finding.Quote(Directory)}{(Kind == "python" ? " --libtensorflow" : "")}"));
    }
}
