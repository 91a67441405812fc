-- Forward each radiograph to cxr-pacs as it arrives.
function OnStoredInstance(instanceId, tags)
  if tags['Modality'] == 'CR' or tags['Modality'] == 'DX' then
    SendToModality(instanceId, 'cxr-pacs')
  end
end
