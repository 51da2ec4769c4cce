namespace TfEnv
{
    using System;
    using System.Collections.Generic;
    using System.IO;
    using System.Text.Json;

    static class Manifest
    {
        const int Schema = 1;
        const long SizeLimit = 16 << 20;

        public static List<Runtime> Read(string folder)
        {
            string path = Path.Combine(folder, "tfenv.json");
            try
            {
                if (new FileInfo(path).Length > SizeLimit)
                    throw new FormatException("it is too large");
                // A deploy may replace the file at this very moment.
                using var reader = new StreamReader(new FileStream(path, FileMode.Open, FileAccess.Read, FileShare.ReadWrite | FileShare.Delete));
                using var document = JsonDocument.Parse(reader.ReadToEnd());
                int schema = document.RootElement.GetProperty("schema").GetInt32();
                if (schema > Schema)
                {
                    throw new TfEnvException(Finding.Error("manifest-too-new", $"{path} was written by a newer tfenv",
                        $"Its format is version {schema}; this app's loader reads up to version {Schema}.",
                        "Build the app again, so that it takes the deployment's own dotnet/TfEnv.cs."));
                }
                var runtimes = Json.List(document.RootElement, "runtimes", item => new Runtime(folder, item));
                return runtimes.Count > 0 ? runtimes : throw new FormatException("it lists no runtime");
            }
            catch (Exception problem) when (problem is JsonException or FormatException or InvalidOperationException
                or KeyNotFoundException or ArgumentException or IOException or UnauthorizedAccessException)
            {
                throw new TfEnvException(Finding.Error("manifest-damaged", $"{path} is not a usable manifest", problem.Message,
                    $"Restore it from a copy. Or delete that one file, then run:  {RepairCommand(folder)}"), problem);
            }
        }

        public static string RepairCommand(string folder) =>
            $"tfenv deploy {Finding.Quote(folder)} --lock {Finding.Quote(Path.Combine(folder, "tfenv.lock"))}";

        public static string Inside(string root, string relative)
        {
            if (Path.IsPathRooted(relative) || Array.IndexOf(relative.Split('/', '\\'), "..") >= 0)
                throw new FormatException($"{relative} is not a path inside the deployment");
            return Path.TrimEndingDirectorySeparator(Path.GetFullPath(relative, root));
        }
    }

    /// <summary>One entry of the manifest, with its paths made absolute.</summary>
    sealed class Runtime
    {
        public readonly string Folder, Root, Profile, Kind, TensorFlow, Platform;
        public readonly string? Python, Glibc, MacOS, PythonHome, PythonExecutable, PythonLibrary, Library;
        public readonly int Wsl;
        public readonly GpuNeeds? Gpu;
        public readonly List<string> Arguments, CpuFlags, NeededLibraries, HostLibraries, Preload, Guarded;
        public readonly List<Variable> Variables = new List<Variable>();
        public readonly List<WatchedFile> Files = new List<WatchedFile>();

        public Runtime(string folder, JsonElement entry)
        {
            Folder = folder;
            Root = Manifest.Inside(folder, Json.Required(entry, "path"));
            Profile = Json.Required(entry, "profile");
            Kind = Json.Required(entry, "kind");
            TensorFlow = Json.Required(entry, "tensorflow");
            Python = Json.Text(entry, "python");
            Arguments = Json.Texts(entry, "arguments");

            var requires = entry.GetProperty("requires");
            Platform = Json.Required(requires, "platform");
            Glibc = Json.Text(requires, "glibc");
            MacOS = Json.Text(requires, "macos");
            Wsl = Json.Has(requires, "wsl", out var wsl) ? wsl.GetInt32() : 0;
            CpuFlags = Json.Texts(requires, "cpu_flags");
            NeededLibraries = Json.Texts(requires, "libraries");
            Gpu = Json.Has(requires, "gpu", out var gpu) ? new GpuNeeds(gpu) : null;

            var load = entry.GetProperty("load");
            if (Kind == "python")
            {
                PythonHome = Own(Json.Required(load, "python_home"));
                PythonExecutable = Own(Json.Required(load, "python_executable"));
                PythonLibrary = Own(Json.Required(load, "python_library"));
            }
            else
            {
                Library = Own(Json.Required(load, "library"));
            }
            HostLibraries = Json.Texts(load, "host_libraries");
            Preload = Json.Texts(load, "preload").ConvertAll(Own);
            Guarded = Json.Texts(load, "guarded").ConvertAll(Own);
            ReadVariables(entry, load);
            if (Json.Has(entry, "files", out var files))
            {
                foreach (var file in files.EnumerateObject())
                    Files.Add(new WatchedFile(Own(file.Name), file.Value.GetInt64()));
            }
        }

        public string Label => Kind == "python" ? $"TensorFlow {TensorFlow} ({Profile}, Python {Python})" : $"libtensorflow {TensorFlow} ({Profile})";

        public string RedeployCommand => $"tfenv deploy {Finding.Quote(Folder)} {string.Join(" ", Arguments.ConvertAll(Finding.Quote))}".TrimEnd();

        public string Own(string relative) => Manifest.Inside(Root, relative);

        /// <summary>The user's come first. The recipe may add to them, but not replace them.</summary>
        void ReadVariables(JsonElement entry, JsonElement load)
        {
            bool any = Json.Has(entry, "env", out var own);
            if (any)
            {
                foreach (var variable in own.EnumerateObject())
                    Variables.Add(new Variable(variable.Name, "set", variable.Value.GetString() ?? ""));
            }
            foreach (var variable in Json.List(load, "environment",
                item => new Variable(Json.Required(item, "name"), Json.Required(item, "action"), Json.Text(item, "value") ?? "")))
            {
                if (!any || !own.TryGetProperty(variable.Name, out _) || variable.Action is "prepend" or "option")
                    Variables.Add(variable);
            }
        }
    }

    sealed record Variable(string Name, string Action, string Value);

    sealed record WatchedFile(string Path, long Size);

    sealed record CardRange(string Min, string Max, string Driver, string WindowsDriver, string CudaLevel);

    sealed class GpuNeeds
    {
        public readonly string? Vendor, Rocm;
        public readonly bool Nvml;
        public readonly List<CardRange> Cards;
        public readonly List<string> Gfx;

        public GpuNeeds(JsonElement needs)
        {
            Vendor = Json.Text(needs, "vendor");
            Rocm = Json.Text(needs, "rocm");
            Nvml = Json.Has(needs, "nvml", out var nvml) && nvml.GetBoolean();
            Gfx = Json.Texts(needs, "gfx");
            Cards = Json.List(needs, "compute_capabilities", range => new CardRange(Json.Required(range, "min"), Json.Required(range, "max"),
                Json.Required(range, "driver"), Json.Required(range, "windows_driver"), Json.Required(range, "cuda_level")));
        }
    }
}
