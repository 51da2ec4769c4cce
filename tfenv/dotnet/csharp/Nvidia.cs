namespace TfEnv
{
    using System;
    using System.Collections.Generic;
    using System.Globalization;
    using System.IO;
    using System.Runtime.InteropServices;
    using System.Text;
    using System.Threading;

    /// <summary>The NVIDIA driver and its cards, through NVML, or through the CUDA driver where there is no NVML.</summary>
    sealed class Nvidia
    {
        delegate int Call();
        delegate int GetNumber(out int number);
        delegate int GetText([Out] byte[] text, int size);
        delegate int GetHandle(int index, out IntPtr device);
        delegate int GetDeviceText(IntPtr device, [Out] byte[] text, int size);
        delegate int GetCapability(IntPtr device, out int major, out int minor);
        delegate int CudaInit(int flags);
        delegate int CudaDevice(out int device, int index);
        delegate int CudaAttribute(out int value, int attribute, int device);

        public readonly List<Card> Cards = new List<Card>();
        public string? Version, CudaLevel;
        /// <summary>The finding code of what is wrong with the driver.</summary>
        public string? Fault;
        public bool WithoutNvml;

        /// <summary>Asks on a thread of its own, because a broken driver can hang.</summary>
        public static Nvidia Probe()
        {
            var answer = new Nvidia();
            var thread = new Thread(answer.Ask) { IsBackground = true };
            thread.Start();
            bool given = double.TryParse(Environment.GetEnvironmentVariable("TFENV_TF_PROBE_TIMEOUT"), NumberStyles.AllowDecimalPoint,
                CultureInfo.InvariantCulture, out double seconds);
            if (!thread.Join(TimeSpan.FromSeconds(given && seconds is > 0 and < 3600 ? seconds : 15)))
                return new Nvidia { Fault = "driver-hung" };
            if (!answer.WithoutNvml)
                TfEnv.Cards.ApplyMask(answer.Cards, "CUDA_VISIBLE_DEVICES");
            return answer;
        }

        public static string Explain(string fault) => fault switch
        {
            "driver-missing" => "no NVIDIA driver is installed, or it is not visible here",
            "driver-not-loaded" => "the NVIDIA driver is installed, but its kernel module is not loaded",
            "driver-mismatch" => "the NVIDIA driver's library and kernel module have different versions",
            "driver-no-permission" => "this user has no permission to use the GPU",
            "driver-hung" => "the NVIDIA driver did not answer in time",
            "gpu-unpowered" => "a power cable is not attached to the GPU",
            "gpu-lost" => "the GPU has fallen off the bus",
            "libcuda-missing" => "NVML works, but the driver's CUDA library is missing",
            _ => "NVML reported an error",
        };

        static string FaultOf(int status) => status switch
        {
            4 => "driver-no-permission",
            8 => "gpu-unpowered",
            9 => "driver-not-loaded",
            12 => "driver-missing",
            15 => "gpu-lost",
            18 => "driver-mismatch",
            _ => "driver-error",
        };

        void Ask()
        {
            if (Open("libnvidia-ml.so.1", "nvml.dll") is IntPtr nvml)
                AskNvml(nvml);
            else if (Open("libcuda.so.1", "nvcuda.dll") is not IntPtr cuda || !AskCuda(cuda))
                Fault = "driver-missing";
        }

        static IntPtr? Open(string linux, string windows)
        {
            string[] places = OperatingSystem.IsWindows()
                ? new[] { Path.Combine(Environment.SystemDirectory, windows),
                    Path.Combine(Environment.GetFolderPath(Environment.SpecialFolder.ProgramFiles), "NVIDIA Corporation", "NVSMI", windows) }
                : Machine.Wsl > 0 ? new[] { "/usr/lib/wsl/lib/" + linux, linux } : new[] { linux };
            foreach (string place in places)
            {
                if (NativeLibrary.TryLoad(place, out IntPtr library))
                    return library;
            }
            return null;
        }

        static T? Function<T>(IntPtr library, string name) where T : Delegate =>
            NativeLibrary.TryGetExport(library, name, out IntPtr address) ? Marshal.GetDelegateForFunctionPointer<T>(address) : null;

        static string? Text(Func<byte[], int?> fill)
        {
            var text = new byte[256];
            return fill(text) == 0 ? Encoding.UTF8.GetString(text).Split('\0')[0] : null;
        }

        void AskNvml(IntPtr nvml)
        {
            int count = 0;
            int status = Function<Call>(nvml, "nvmlInit_v2")?.Invoke() ?? Function<CudaInit>(nvml, "nvmlInitWithFlags")?.Invoke(0) ?? 13;
            if (status == 0)
                status = Function<GetNumber>(nvml, "nvmlDeviceGetCount_v2")?.Invoke(out count) ?? 13;
            if (status != 0)
            {
                Fault = FaultOf(status);
                return;
            }
            Version = Text(text => Function<GetText>(nvml, "nvmlSystemGetDriverVersion")?.Invoke(text, text.Length));
            if (Function<GetNumber>(nvml, "nvmlSystemGetCudaDriverVersion_v2")?.Invoke(out _) == 12)
                Fault = "libcuda-missing";
            for (int index = 0; index < count; index++)
                Cards.Add(Describe(nvml, index));
        }

        static Card Describe(IntPtr nvml, int index)
        {
            IntPtr device = IntPtr.Zero;
            int major = 0, minor = 0;
            int status = Function<GetHandle>(nvml, "nvmlDeviceGetHandleByIndex_v2")?.Invoke(index, out device) ?? 13;
            int? known = status == 0 ? Function<GetCapability>(nvml, "nvmlDeviceGetCudaComputeCapability")?.Invoke(device, out major, out minor) : null;
            if (status != 0 || known == 15)
                return new Card { Name = $"NVIDIA GPU {index}", Problem = Explain(FaultOf(known ?? status)) };
            return new Card
            {
                Name = Text(text => Function<GetDeviceText>(nvml, "nvmlDeviceGetName")?.Invoke(device, text, text.Length)) ?? $"NVIDIA GPU {index}",
                Uuid = Text(text => Function<GetDeviceText>(nvml, "nvmlDeviceGetUUID")?.Invoke(device, text, text.Length)),
                Capability = known == 0 ? $"{major}.{minor}" : null,
            };
        }

        /// <summary>The driver itself applies CUDA_VISIBLE_DEVICES here, and refuses to start when that hides everything.</summary>
        bool AskCuda(IntPtr cuda)
        {
            int level = 0, count = 0;
            var attribute = Function<CudaAttribute>(cuda, "cuDeviceGetAttribute");
            if (attribute == null || Function<CudaInit>(cuda, "cuInit")?.Invoke(0) != 0)
                return false;
            Function<GetNumber>(cuda, "cuDriverGetVersion")?.Invoke(out level);
            Function<GetNumber>(cuda, "cuDeviceGetCount")?.Invoke(out count);
            CudaLevel = $"{level / 1000}.{level % 1000 / 10}";
            for (int index = 0; index < count; index++)
            {
                int device = index;
                Function<CudaDevice>(cuda, "cuDeviceGet")?.Invoke(out device, index);
                attribute(out int major, 75, device);
                attribute(out int minor, 76, device);
                Cards.Add(new Card { Name = $"NVIDIA GPU {index}", Capability = $"{major}.{minor}" });
            }
            WithoutNvml = true;
            return true;
        }
    }
}
